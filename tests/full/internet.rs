//! A private network with a resolver and some servers in it. Nothing leaves the test.

use crate::tools::{require, require_user_namespaces};
use crate::world::World;

/// Sets the network up as its root, then runs the script as a plain user.
const SETUP: &str = r#"
ip link set lo up; ip address add 198.51.100.10/32 dev lo; ip address add 2001:db8::10/128 dev lo
cd; mkdir -p net; cd net; : >seen
printf 'nameserver 127.0.0.53\nsearch corp.test\n' >resolv.conf
printf '127.0.0.1 localhost\n198.51.100.10 listed.test\n' >hosts
echo "root:x:0:0::/:/bin/sh
dev:x:1000:1000::$HOME:/bin/sh" >passwd
for file in resolv.conf hosts passwd; do mount --bind $file /etc/$file; done
agents='DNS:*.anthropic.com,DNS:*.claude.com,DNS:*.openai.com,DNS:chatgpt.com,DNS:*.googleapis.com'
agents+=',DNS:*.us-east-1.amazonaws.com,DNS:*.services.ai.azure.com,DNS:github.com,DNS:*.githubcopilot.com'
new='openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes'
$new -subj /CN=root -keyout ca.key -out ca.crt -addext keyUsage=keyCertSign 2>/dev/null
$new -subj /CN=leaf -keyout leaf.key -out leaf.crt -CA ca.crt -CAkey ca.key -addext basicConstraints=CA:false \
    -addext "subjectAltName=DNS:*.example.test,DNS:other.test,DNS:api.github.com,$agents" 2>/dev/null
/usr/bin/python3 ~/servers.py; export SSL_CERT_FILE=~/net/ca.crt
export CURL_CA_BUNDLE=$SSL_CERT_FILE GIT_SSL_CAINFO=$SSL_CERT_FILE NODE_EXTRA_CA_CERTS=$SSL_CERT_FILE
cd ~/project; unshare -U --map-user=1000 --map-group=1000 bash ~/script
"#;

impl World {
    /// Runs a bash script there and returns its output. In it, `run FLAGS... <<END` supervises.
    pub fn online(&self, script: &str) -> String {
        require_user_namespaces();
        require("ip");
        require("openssl");
        require("curl");
        self.put("~/servers.py", include_str!("servers.py"));
        self.put("~/agent_hosts.py", include_str!("agent_hosts.py"));
        self.put("~/setup", SETUP);
        self.put(
            "~/script",
            format!(
                "run() {{ reins exec \"$@\" -- bash -c \"$(cat)\" </dev/null; }}\n{script}\ntrue"
            ),
        );
        let result = self
            .spawn(&[
                "bash",
                "-c",
                "exec unshare -Urnmpf --kill-child --mount-proc bash -e ~/setup",
            ])
            .finish();
        eprintln!("{}", result.stderr);
        assert_eq!(result.status, 0);
        result.stdout
    }

    /// The lines that the servers logged which start with `kind`, without it.
    pub fn seen(&self, kind: &str) -> Vec<String> {
        self.read("~/net/seen")
            .lines()
            .filter_map(|line| Some(line.strip_prefix(kind)?.trim().to_owned()))
            .collect()
    }
}
