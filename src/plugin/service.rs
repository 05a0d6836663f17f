//! The gRPC methods. Each decodes, calls the provider, and encodes; a failure never loses the prior state.

use std::collections::{BTreeMap, HashMap};

use futures::stream::{BoxStream, StreamExt};
use tf_provider::Diagnostics;
use tokio_util::sync::CancellationToken;
use tonic::{Request, Response, Status};

use super::handler::{bytes, handle, packed};
use super::wire::{
    self, get_resource_identity_schemas, list_resource, upgrade_resource_identity, validate_list_resource_config,
};
use super::{
    Names, PackedState, Plugin, Report, ResourceChange, codec, diagnostics, function, headline, identity, listing,
    schema, unknowns,
};

type Reply<T> = Result<Response<T>, Status>;

pub struct Service {
    plugin: Plugin,
    stop: CancellationToken,
}

impl Service {
    pub fn new(plugin: Plugin, stop: CancellationToken) -> Self {
        Self { plugin, stop }
    }

    fn identity_in(&self, type_name: &str, state: &[u8]) -> Option<wire::ResourceIdentityData> {
        identity::encode(&self.plugin.listables.get(type_name)?.identity_in(state)?)
    }

    fn functions(&self) -> HashMap<String, wire::Function> {
        self.plugin.functions.iter().map(|(name, function)| (name.to_string(), function.signature())).collect()
    }
}

fn named<'a, T>(types: &'a BTreeMap<&str, T>, name: &str, diags: &mut Diagnostics) -> Option<&'a T> {
    let found = types.get(name);
    if found.is_none() {
        diags.fail(headline!("Unknown type"), format!("The rancherapps provider has no {name}."));
    }
    found
}

fn change(request: Request<wire::ChangeRequest>) -> (String, ResourceChange) {
    let wire::ChangeRequest { type_name, prior, next, config, private } = request.into_inner();
    (type_name, ResourceChange { prior: bytes(prior), next: bytes(next), config: bytes(config), private })
}

fn state_reply(stored: PackedState, diagnostics: Vec<wire::Diagnostic>) -> wire::StateReply {
    wire::StateReply { state: packed(stored.state), private: stored.private, diagnostics, ..Default::default() }
}

#[tonic::async_trait]
impl wire::provider_server::Provider for Service {
    async fn get_provider_schema(&self, _: Request<wire::Nothing>) -> Reply<wire::SchemaReply> {
        let Plugin { provider, resources, listables, data_sources, ephemerals, .. } = &self.plugin;
        let plain = |name: &str, block| (name.to_owned(), schema::encode(&block, &Names::new()));
        let resources =
            resources.iter().map(|(name, it)| (name.to_string(), schema::encode(&it.schema(), &it.write_only())));
        let capabilities =
            wire::ServerCapabilities { plan_destroy: true, schema_call_optional: true, move_state: true };
        Ok(Response::new(wire::SchemaReply {
            provider: Some(schema::encode(&provider.schema(), &Names::new())),
            resources: resources.collect(),
            list_resource_schemas: listables.iter().map(|(name, listable)| plain(name, listable.schema())).collect(),
            data_sources: data_sources.iter().map(|(name, source)| plain(name, source.schema())).collect(),
            ephemeral_resource_schemas: ephemerals.iter().map(|(name, it)| plain(name, it.schema())).collect(),
            functions: self.functions(),
            capabilities: Some(capabilities),
            diagnostics: Vec::new(),
        }))
    }

    async fn get_functions(&self, _: Request<wire::Nothing>) -> Reply<wire::FunctionsReply> {
        Ok(Response::new(wire::FunctionsReply { functions: self.functions() }))
    }

    async fn call_function(&self, request: Request<wire::CallRequest>) -> Reply<wire::CallReply> {
        let wire::CallRequest { name, arguments } = request.into_inner();
        let reply = self.plugin.functions.get(name.as_str()).and_then(|function| function.reply(&arguments));
        let unknown = || function::failure(format!("the rancherapps provider has no {name} with such arguments"), None);
        Ok(Response::new(reply.unwrap_or_else(unknown)))
    }

    async fn validate_provider_config(
        &self,
        request: Request<wire::ProviderConfigRequest>,
    ) -> Reply<wire::ProviderConfigReply> {
        let config = bytes(request.into_inner().config);
        let (_, diagnostics) = handle!(|diags| self.plugin.provider.validate(diags, &config));
        Ok(Response::new(wire::ProviderConfigReply { diagnostics }))
    }

    async fn configure_provider(&self, request: Request<wire::ConfigureRequest>) -> Reply<wire::DiagnosticsReply> {
        let wire::ConfigureRequest { cli_version, config } = request.into_inner();
        let (_, diagnostics) = handle!(|diags| self.plugin.provider.configure(diags, &cli_version, &bytes(config)));
        Ok(Response::new(wire::DiagnosticsReply { diagnostics }))
    }

    async fn stop_provider(&self, _: Request<wire::Nothing>) -> Reply<wire::Nothing> {
        self.stop.cancel();
        Ok(Response::new(wire::Nothing {}))
    }

    async fn validate_resource_config(&self, request: Request<wire::ConfigRequest>) -> Reply<wire::DiagnosticsReply> {
        let wire::ConfigRequest { type_name, config, capabilities } = request.into_inner();
        let write_only = capabilities.is_some_and(|capabilities| capabilities.write_only_allowed);
        let (_, diagnostics) = handle!(|diags| {
            named(&self.plugin.resources, &type_name, diags)?.validate(diags, &bytes(config), write_only)
        });
        Ok(Response::new(wire::DiagnosticsReply { diagnostics }))
    }

    async fn upgrade_resource_state(&self, request: Request<wire::UpgradeRequest>) -> Reply<wire::StateReply> {
        let wire::UpgradeRequest { type_name, version, state } = request.into_inner();
        let (stored, diagnostics) =
            handle!(|diags| named(&self.plugin.resources, &type_name, diags)?.upgrade(diags, version, &state?.json));
        Ok(Response::new(state_reply(PackedState { private: Vec::new(), ..stored.unwrap_or_default() }, diagnostics)))
    }

    async fn move_resource_state(&self, request: Request<wire::MoveRequest>) -> Reply<wire::StateReply> {
        let wire::MoveRequest { source_type_name, source_state, target_type_name } = request.into_inner();
        let (stored, diagnostics) = handle!(|diags| {
            named(&self.plugin.resources, &target_type_name, diags)?.moved(
                diags,
                &source_type_name,
                &source_state?.json,
            )
        });
        let stored = stored.unwrap_or_default();
        let target_identity = self.identity_in(&target_type_name, &stored.state);
        Ok(Response::new(wire::StateReply { target_identity, ..state_reply(stored, diagnostics) }))
    }

    async fn import_resource_state(&self, request: Request<wire::ImportRequest>) -> Reply<wire::ImportReply> {
        let wire::ImportRequest { type_name, id, identity } = request.into_inner();
        let (stored, diagnostics) = handle!(|diags| {
            let id = match identity.filter(|_| id.is_empty()) {
                Some(data) => {
                    let identity = identity::decode(diags, &data)?;
                    named(&self.plugin.listables, &type_name, diags)?.import_id(diags, &identity)?
                }
                None => id,
            };
            named(&self.plugin.resources, &type_name, diags)?.import(diags, id).await
        });
        let imported = stored.map(|PackedState { state, private }| {
            let identity = self.identity_in(&type_name, &state);
            wire::Imported { type_name, state: packed(state), private, identity }
        });
        Ok(Response::new(wire::ImportReply { resources: imported.into_iter().collect(), diagnostics }))
    }

    async fn read_resource(&self, request: Request<wire::ReadRequest>) -> Reply<wire::StateReply> {
        let wire::ReadRequest { type_name, state, private } = request.into_inner();
        let prior = PackedState { state: bytes(state), private };
        let (stored, diagnostics) =
            handle!(|diags| named(&self.plugin.resources, &type_name, diags)?.read(diags, &prior).await);
        let stored = stored.unwrap_or(prior);
        let new_identity = self.identity_in(&type_name, &stored.state);
        Ok(Response::new(wire::StateReply { new_identity, ..state_reply(stored, diagnostics) }))
    }

    async fn plan_resource_change(&self, request: Request<wire::ChangeRequest>) -> Reply<wire::PlanReply> {
        let (type_name, change) = change(request);
        let (plan, diagnostics) =
            handle!(|diags| named(&self.plugin.resources, &type_name, diags)?.plan(diags, &change).await);
        let (PackedState { state, private }, replace) = plan.unwrap_or_default();
        let requires_replace = replace.into_iter().map(diagnostics::path).collect();
        let legacy_type_system = unknowns::leaves_configured_value_unknown(&change.config, &state);
        let planned_identity = self.identity_in(&type_name, &state);
        let state = packed(state);
        Ok(Response::new(wire::PlanReply {
            state,
            requires_replace,
            private,
            diagnostics,
            legacy_type_system,
            planned_identity,
        }))
    }

    async fn apply_resource_change(&self, request: Request<wire::ChangeRequest>) -> Reply<wire::ApplyReply> {
        let (type_name, change) = change(request);
        let (stored, diagnostics) =
            handle!(|diags| named(&self.plugin.resources, &type_name, diags)?.apply(diags, &change).await);
        let PackedState { state, private } =
            stored.unwrap_or(PackedState { state: change.prior, private: change.private });
        let estimated = self.plugin.resources.get(type_name.as_str()).map(|resource| resource.estimated());
        let legacy_type_system = unknowns::departs_from_plan(&change.next, &state, &estimated.unwrap_or_default());
        let new_identity = self.identity_in(&type_name, &state);
        Ok(Response::new(wire::ApplyReply {
            state: packed(state),
            private,
            diagnostics,
            legacy_type_system,
            new_identity,
        }))
    }

    async fn get_resource_identity_schemas(
        &self,
        _: Request<get_resource_identity_schemas::Request>,
    ) -> Reply<get_resource_identity_schemas::Response> {
        let listables = self.plugin.listables.iter();
        let schemas =
            listables.map(|(name, listable)| (name.to_string(), identity::schema(listable.identity_attributes())));
        Ok(Response::new(get_resource_identity_schemas::Response { identity_schemas: schemas.collect() }))
    }

    /// Identities have had one version so far, so this only changes the encoding.
    async fn upgrade_resource_identity(
        &self,
        request: Request<upgrade_resource_identity::Request>,
    ) -> Reply<upgrade_resource_identity::Response> {
        let json = request.into_inner().raw_identity.unwrap_or_default().json;
        let (upgraded_identity, diagnostics) = handle!(|diags| identity::encode(&codec::from_json(diags, &json)?));
        Ok(Response::new(upgrade_resource_identity::Response { upgraded_identity, diagnostics }))
    }

    async fn validate_list_resource_config(
        &self,
        request: Request<validate_list_resource_config::Request>,
    ) -> Reply<validate_list_resource_config::Response> {
        let validate_list_resource_config::Request { type_name, config } = request.into_inner();
        let (_, diagnostics) =
            handle!(|diags| named(&self.plugin.listables, &type_name, diags)?.validate(diags, &bytes(config)));
        Ok(Response::new(validate_list_resource_config::Response { diagnostics }))
    }

    type ListResourceStream = BoxStream<'static, Result<list_resource::Event, Status>>;

    async fn list_resource(&self, request: Request<list_resource::Request>) -> Reply<Self::ListResourceStream> {
        let request = request.into_inner();
        let Some(listable) = self.plugin.listables.get(request.type_name.as_str()) else {
            return Err(Status::not_found(format!("The rancherapps provider cannot list {}.", request.type_name)));
        };
        Ok(Response::new(listing::events(listable.clone(), request).await.map(Ok).boxed()))
    }

    async fn validate_data_resource_config(
        &self,
        request: Request<wire::ConfigRequest>,
    ) -> Reply<wire::DiagnosticsReply> {
        let wire::ConfigRequest { type_name, config, .. } = request.into_inner();
        let (_, diagnostics) =
            handle!(|diags| named(&self.plugin.data_sources, &type_name, diags)?.validate(diags, &bytes(config)));
        Ok(Response::new(wire::DiagnosticsReply { diagnostics }))
    }

    async fn validate_ephemeral_resource_config(
        &self,
        request: Request<wire::ConfigRequest>,
    ) -> Reply<wire::DiagnosticsReply> {
        let wire::ConfigRequest { type_name, config, .. } = request.into_inner();
        let (_, diagnostics) =
            handle!(|diags| named(&self.plugin.ephemerals, &type_name, diags)?.validate(diags, &bytes(config)));
        Ok(Response::new(wire::DiagnosticsReply { diagnostics }))
    }

    async fn open_ephemeral_resource(&self, request: Request<wire::ConfigRequest>) -> Reply<wire::OpenReply> {
        let wire::ConfigRequest { type_name, config, .. } = request.into_inner();
        let (opened, diagnostics) =
            handle!(|diags| named(&self.plugin.ephemerals, &type_name, diags)?.open(diags, &bytes(config)).await);
        let PackedState { state, private } = opened.unwrap_or_default();
        Ok(Response::new(wire::OpenReply { diagnostics, result: packed(state), private }))
    }

    async fn close_ephemeral_resource(&self, request: Request<wire::CloseRequest>) -> Reply<wire::DiagnosticsReply> {
        let wire::CloseRequest { type_name, private } = request.into_inner();
        let (_, diagnostics) = handle!(|diags| {
            named(&self.plugin.ephemerals, &type_name, diags)?.close(diags, &private).await;
            Some(())
        });
        Ok(Response::new(wire::DiagnosticsReply { diagnostics }))
    }

    async fn read_data_source(&self, request: Request<wire::ConfigRequest>) -> Reply<wire::StateReply> {
        let wire::ConfigRequest { type_name, config, .. } = request.into_inner();
        let (state, diagnostics) =
            handle!(|diags| named(&self.plugin.data_sources, &type_name, diags)?.read(diags, &bytes(config)).await);
        Ok(Response::new(state_reply(
            PackedState { state: state.unwrap_or_default(), private: Vec::new() },
            diagnostics,
        )))
    }
}

pub struct Controller {
    pub shutdown: CancellationToken,
}

#[tonic::async_trait]
impl wire::grpc_controller_server::GrpcController for Controller {
    async fn shutdown(&self, _: Request<wire::Empty>) -> Reply<wire::Empty> {
        self.shutdown.cancel();
        Ok(Response::new(wire::Empty {}))
    }
}
