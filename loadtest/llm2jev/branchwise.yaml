backends:
  smol:
    kind: systemone
    url: http://127.0.0.1:18090/v1/systemone
classifiers:
  support:
    taxonomy: ../../deploy/config/taxonomy.yaml
deadline: 2m
