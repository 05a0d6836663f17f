#!/bin/sh
terraform import rancherapps_catalog.jetstack c-m-abcdefgh.jetstack
