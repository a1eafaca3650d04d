"""The farm's kernel cache."""

from fastapi import APIRouter

from crosswarp.head.routes import Services


def router(services: Services) -> APIRouter:
    return APIRouter()
