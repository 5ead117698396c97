from callbacks.targets.http.target import HttpTarget

__all__ = ["HttpTarget"]
