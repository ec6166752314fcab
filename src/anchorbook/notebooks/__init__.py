"""Executing one chapter, reading what it recorded, and sweeping it over a grid."""
