"""Plug-ins: the `Extension` objects that a program passes in or an installed package offers.

plugins.py finds them. functions.py makes tools of their functions, requests.py adapts their providers and their
hooks on the context, and feature.py attaches all that to a session.
"""
