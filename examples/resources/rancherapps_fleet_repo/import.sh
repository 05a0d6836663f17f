#!/bin/sh
terraform import rancherapps_fleet_repo.baseline fleet-default/baseline
