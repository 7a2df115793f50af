"""Users' tables and lists of people."""
