"""Keeps the values of secrets out of logs, stored files and the stored experiment."""
