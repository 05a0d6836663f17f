#!/bin/sh
terraform import rancherapps_app.monitoring c-m-abcdefgh.cattle-monitoring-system/rancher-monitoring
