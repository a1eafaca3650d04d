"""The source of the dashboards. `python -m grafana.generator` writes their JSON."""
