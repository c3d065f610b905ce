"""Joins the firmware to a board."""
