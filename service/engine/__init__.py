"""Running policies against backends: the one path that serving, the CLI and jobs share."""
