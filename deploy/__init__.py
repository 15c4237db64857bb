"""Deployments and job templates."""
