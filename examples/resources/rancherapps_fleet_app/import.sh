#!/bin/sh
terraform import rancherapps_fleet_app.podinfo fleet-default/podinfo
