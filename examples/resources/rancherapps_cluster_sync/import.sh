#!/bin/sh
terraform import rancherapps_cluster_sync.staging c-m-abcdefgh
