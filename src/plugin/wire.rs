//! The messages and services that are generated from `proto/`.
#![allow(dead_code, reason = "a message that only groups a request and its response is never built")]

tonic::include_proto!("tfplugin6");
tonic::include_proto!("plugin");
