//! Which objects may be written or deleted at the same time.

use crate::object::ObjectRef;

/// Kinds that have no effect on how the cluster treats other writes. So only this order among them matters.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Role {
    Used,
    Binding,
    User,
}

fn role(object: &ObjectRef) -> Option<Role> {
    match object.kind.as_str() {
        _ if object.is_custom() => None,
        "ClusterRole"
        | "ConfigMap"
        | "NetworkPolicy"
        | "PersistentVolumeClaim"
        | "PodDisruptionBudget"
        | "Role"
        | "Secret"
        | "Service"
        | "ServiceAccount" => Some(Role::Used),
        "ClusterRoleBinding" | "RoleBinding" => Some(Role::Binding),
        "CronJob"
        | "DaemonSet"
        | "Deployment"
        | "HorizontalPodAutoscaler"
        | "Ingress"
        | "Job"
        | "Pod"
        | "StatefulSet" => Some(Role::User),
        _ => None,
    }
}

/// The positions of `objects`, in stages. An object of any other kind keeps its place, beside neighbours of that kind.
pub fn for_writing(objects: &[ObjectRef]) -> Vec<Vec<usize>> {
    let mut places: Vec<_> = objects.iter().enumerate().map(|(place, object)| (place, role(object))).collect();
    let go_together = |(one, role): &(usize, Option<Role>), (next, next_role): &(usize, Option<Role>)| {
        (role.is_some() && next_role.is_some()) || objects[*one].is(objects[*next].group(), &objects[*next].kind)
    };
    let mut stages = Vec::new();
    for run in places.chunk_by_mut(go_together) {
        run.sort_by_key(|(_, role)| *role);
        let alike = run.chunk_by(|(_, role), (_, next_role)| role == next_role);
        stages.extend(alike.map(|stage| stage.iter().map(|(place, _)| *place).collect()));
    }
    stages
}

/// The reverse, except that nothing outlives a server which its deletion may need.
pub fn for_deleting(objects: &[ObjectRef]) -> Vec<Vec<usize>> {
    let precedence = |object: &ObjectRef| match object.group() {
        // Its operator may have to remove a finalizer.
        _ if object.is_custom() => 0,
        "apiextensions.k8s.io" => 1,
        "admissionregistration.k8s.io" | "apiregistration.k8s.io" => 2,
        _ => 3,
    };
    let mut stages = for_writing(objects);
    stages.reverse();
    stages.sort_by_key(|stage| stage.first().map(|place| precedence(&objects[*place])));
    stages
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn objects_go_together_unless_their_order_can_matter() {
        let kinds = [
            "a.io/v1 Cog",
            "a.io/v1 Cog",
            "admissionregistration.k8s.io/v1 ValidatingWebhookConfiguration",
            "apps/v1 Deployment",
            "v1 ConfigMap",
            "v1 Service",
            "v1 LimitRange",
            "v1 Pod",
        ];
        let objects =
            kinds.map(|kind| kind.split_once(' ').unwrap()).map(|(api, kind)| ObjectRef::new(api, kind, "", "a"));
        assert_eq!(for_writing(&objects), [&[0, 1][..], &[2], &[4, 5], &[3], &[6], &[7]]);
        assert_eq!(for_deleting(&objects), [&[0, 1][..], &[2], &[7], &[6], &[3], &[4, 5]]);
    }
}
