"""Two runs side by side, and a job's trends."""

from fastapi import APIRouter

from crosswarp.head.routes import Services


def router(services: Services) -> APIRouter:
    return APIRouter()
