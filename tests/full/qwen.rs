//! The real Qwen Code, against a scripted model in a private network.

use serde_json::json;

use crate::tools::{require, require_user_namespaces};
use crate::world::World;

const START: &str = r#"ip link set lo up; export PATH=/var/tmp/reins-test-qwen:$PATH
    export ANTHROPIC_API_KEY=dummy ANTHROPIC_MODEL=m
    exec unshare --map-user=1000 --map-group=1000 python3 ~/scripted_model.py ~/requests \
        reins --env ANTHROPIC_API_KEY --allow connect:localhost qwen --auth-type anthropic -p "$0" </dev/null"#;

#[test]
#[ignore = "needs Node.js 22; scripts/test-agents runs it"]
fn qwen_hears_of_an_undo_at_its_next_prompt() {
    for tool in ["qwen", "node", "ip"] {
        require(tool);
    }
    require_user_namespaces();
    let world = World::new();
    world.put("~/scripted_model.py", include_str!("scripted_model.py"));
    let write = |name| json!(["write_file", {"file_path": world.path(name), "content": "text\n"}]);
    let prompts = json!({"work": [write("a"), write("~/documents/new"), write("b")]});
    world.put("~/prompts.json", prompts.to_string());
    let prompt = |text| {
        let qwen = world.spawn(&["unshare", "--map-root-user", "--net", "sh", "-ec", START, text]);
        let result = qwen.finish();
        assert_eq!(result.status, 0, "{result:?}");
    };

    prompt("work");
    let story = world.rows(&["show"]);
    let labels = Vec::from_iter(story.iter().filter_map(|turn| turn["label"].as_str()));
    assert_eq!(labels, ["work"], "{story:?}");
    let requests = world.read("~/requests");
    assert!(requests.contains("outside the workspace"), "{requests}");
    assert_eq!(world.reins(&["undo", "--yes"]).status, 0);
    prompt("hello");
    let requests = world.read("~/requests");
    assert!(requests.contains("a, b. Commits may have gone back"), "{requests}");
}
