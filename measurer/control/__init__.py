"""The local socket behind `measure-worker pause`, `resume`, `status`, `spawn` and `wait`."""
