"""Runs that repeat a failure."""

from fastapi import APIRouter

from crosswarp.head.routes import Services


def router(services: Services) -> APIRouter:
    return APIRouter()
