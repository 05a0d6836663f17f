import {
  to = rancherapps_catalog.jetstack
  id = "c-m-abcdefgh.jetstack"
}
