"""Labels: which decisions get one, how reviewers give it, and what follows from it."""
