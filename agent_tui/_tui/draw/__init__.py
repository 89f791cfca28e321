"""Turning text into styled lines. Nothing here is a widget, and nothing goes through a markup parser."""
