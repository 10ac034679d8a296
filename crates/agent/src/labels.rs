//! The labels of a process: the user's, and what its cgroup's path and this host's files say of it.

use std::{
    fs::{self, File},
    io::{BufReader, Read},
    path::{Path, PathBuf},
};

use dawdle_assemble::WorkloadLabels;

const SHORT_ID_LEN: usize = 12;
const MAX_DOCKER_CONFIG_BYTES: u64 = 1 << 20;

#[derive(Clone)]
pub struct Labels {
    /// They override the others, and a later one an earlier one.
    given: Vec<(String, String)>,
    /// What `var` is in.
    root: PathBuf,
}

/// What a cgroup's path says.
#[derive(Debug, Default, PartialEq, Eq)]
struct CgroupPath<'a> {
    pod_uid: Option<String>,
    /// An id, or for LXC and systemd's machines a name.
    container: Option<&'a str>,
    unit: Option<&'a str>,
}

impl Labels {
    pub fn new(given: &[(String, String)]) -> Labels {
        let host = ("host".into(), rustix::system::uname().nodename().to_string_lossy().into_owned());
        Labels { given: [&[host], given].concat(), root: "/".into() }
    }

    pub fn host(&self) -> &str {
        self.given.iter().rfind(|(key, _)| key == "host").map_or("", |(_, host)| host)
    }

    /// See [`dawdle_assemble::Labeller`]. The last of a key holds.
    pub fn of(&self, cgroup: Option<&str>, process: Option<&str>) -> WorkloadLabels {
        let place = CgroupPath::of(cgroup.unwrap_or_default());
        let pod_name = place.pod_uid.as_deref().and_then(|uid| self.pod_name(uid));
        let name = place.container.and_then(|id| if is_id(id) { self.container_name(id) } else { Some(id.into()) });
        // The kubelet makes its links only after the container has started.
        let are_final = pod_name.is_some() == place.pod_uid.is_some() && name.is_some() == place.container.is_some();
        let pod = pod_name.or(place.pod_uid);
        let container = name.as_deref().or(place.container.map(|id| id.get(..SHORT_ID_LEN).unwrap_or(id)));
        let service = name.as_deref().or(place.unit).or(process).unwrap_or("kernel");
        let found = [("cgroup", cgroup), ("container", container), ("pod", pod.as_deref()), ("service", Some(service))];
        let found = found.into_iter().filter_map(|(key, value)| Some((key.into(), value?.into())));
        WorkloadLabels { pairs: found.chain(self.given.iter().cloned()).collect(), are_final }
    }

    /// As `NAMESPACE/NAME`. The kubelet keeps logs in `NAMESPACE_NAME_UID`.
    fn pod_name(&self, uid: &str) -> Option<String> {
        let log = name_ending_in(&self.root.join("var/log/pods"), &format!("_{uid}"))?;
        Some(log.replacen('_', "/", 1))
    }

    /// The kubelet links to logs as `POD_NAMESPACE_CONTAINER-ID.log`.
    fn container_name(&self, id: &str) -> Option<String> {
        #[derive(serde::Deserialize)]
        struct Docker {
            #[serde(rename = "Name")]
            name: String,
        }
        if let Some(log) = name_ending_in(&self.root.join("var/log/containers"), &format!("-{id}.log")) {
            return log.rsplit('_').next().map(String::from);
        }
        let config = File::open(self.root.join(format!("var/lib/docker/containers/{id}/config.v2.json"))).ok()?;
        let Docker { name } = serde_json::from_reader(BufReader::new(config.take(MAX_DOCKER_CONFIG_BYTES))).ok()?;
        Some(name.trim_start_matches('/').into())
    }
}

/// Without that ending.
fn name_ending_in(folder: &Path, ending: &str) -> Option<String> {
    fs::read_dir(folder)
        .ok()?
        .flatten()
        .find_map(|entry| Some(entry.file_name().to_str()?.strip_suffix(ending)?.into()))
}

fn is_id(text: &str) -> bool {
    text.len() == 64 && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}

impl CgroupPath<'_> {
    /// The innermost of each kind holds.
    fn of(cgroup: &str) -> CgroupPath<'_> {
        let mut place = CgroupPath::default();
        for part in cgroup.split('/') {
            let scope = part.strip_suffix(".scope").unwrap_or(part);
            // Without its systemd driver, containerd makes one folder of `SLICE:cri-containerd:ID`.
            let slice = part.split(':').next().unwrap_or(part).trim_end_matches(".slice");
            let uid = slice.rsplit_once("pod").map(|(_, uid)| uid.replace('_', "-"));
            let is_uid = |uid: &String| {
                [32, 36].contains(&uid.len()) && uid.bytes().all(|it| it.is_ascii_hexdigit() || it == b'-')
            };
            place.pod_uid = uid.filter(|uid| is_uid(uid) && !part.starts_with("machine-libpod")).or(place.pod_uid);
            // A container's monitor has its id too.
            let id = scope.rsplit(['-', ':']).next().filter(|id| is_id(id) && !scope.contains("conmon"));
            let machine = part.strip_suffix(".scope").and_then(|scope| scope.strip_prefix("machine-"));
            if let Some(container) = id.or(part.strip_prefix("lxc.payload.")).or(machine) {
                (place.container, place.unit) = (Some(container), None);
            }
            place.unit = part.strip_suffix(".service").filter(|unit| !unit.starts_with("user@")).or(place.unit);
        }
        place
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_layouts_of_the_usual_runtimes_give_their_labels() {
        let [known, docker, unknown] = ["a", "b", "c"].map(|digit| digit.repeat(64));
        let (uid, root) = ("0f8fad5b-d9cb-469f-a165-70867728950e", tempfile::tempdir().unwrap());
        for folder in [
            format!("var/log/pods/prod_shop-7d9f_{uid}"),
            format!("var/log/containers/shop-7d9f_prod_web-app-{known}.log"),
            format!("var/lib/docker/containers/{docker}"),
        ] {
            fs::create_dir_all(root.path().join(folder)).unwrap();
        }
        let config = root.path().join(format!("var/lib/docker/containers/{docker}/config.v2.json"));
        fs::write(config, r#"{"Config": {"Env": ["A=b"]}, "Name": "/cache"}"#).unwrap();
        let labels = Labels { given: Vec::new(), root: root.path().into() };
        let slice = format!("kubepods-burstable-pod{}.slice", uid.replace('-', "_"));
        let other = uid.replace('0', "1");
        for (cgroup, expected) in [
            (format!("/kubepods.slice/{slice}/cri-containerd-{known}.scope"), "web-app prod/shop-7d9f web-app".into()),
            (
                format!("/system.slice/containerd.service/{slice}:cri-containerd:{known}"),
                "web-app prod/shop-7d9f web-app".into(),
            ),
            (format!("/../../kubepods/besteffort/pod{other}/{unknown}"), format!("cccccccccccc {other} java")),
            (format!("/kubepods.slice/{slice}/crio-conmon-{known}.scope"), "prod/shop-7d9f java".into()),
            (format!("/system.slice/docker-{docker}.scope"), "cache cache".into()),
            (format!("/docker/{docker}/init"), "cache cache".into()),
            (format!("/user.slice/user@1000.service/libpod-{unknown}.scope/container"), "cccccccccccc java".into()),
            ("/lxc.payload.db/system.slice/postgresql.service".into(), "db db".into()),
            ("/machine.slice/machine-aaaaaaaaaaaé.scope".into(), "aaaaaaaaaaaé aaaaaaaaaaaé".into()),
            ("/system.slice/nginx.service".into(), "nginx".into()),
            ("/user.slice/user-1000.slice/session-3.scope".into(), "java".into()),
        ] {
            let WorkloadLabels { pairs, are_final } = labels.of(Some(&cgroup), Some("java"));
            assert_eq!(are_final, !cgroup.contains(&unknown));
            let found = Vec::from_iter(pairs.into_iter().map(|(_, value)| value));
            assert_eq!(found.join(" "), format!("{cgroup} {expected}"));
        }
        assert_eq!(labels.of(None, None).pairs, [("service".into(), "kernel".into())]);
    }
}
