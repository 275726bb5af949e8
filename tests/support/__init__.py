"""Servers, stand-ins and small specs that the tests share."""
