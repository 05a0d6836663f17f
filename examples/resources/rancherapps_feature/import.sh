#!/bin/sh
terraform import rancherapps_feature.harvester harvester
