//! `undo --prompt=N`: one prompt goes back, and the later ones stay.

use crate::world::World;

fn after_prompts(prompts: &[&str]) -> World {
    let world = World::new();
    world.unsupervised("seq 20 >f; git add f; git commit -q --amend -m init");
    let script = prompts.iter().map(|prompt| format!("reins checkpoint 2>/dev/null; {prompt}\n"));
    world.assert_no_questions(&String::from_iter(script));
    world
}

#[test]
fn later_prompts_are_merged_and_can_go_back_in_any_order() {
    let prompts = [1, 10, 20].map(|line| format!("sed -i {line}s/.*/p{line}/ f; touch new{line}"));
    let look = "grep ^p f | xargs; echo new*";
    for order in [[1, 2, 3], [2, 3, 1], [2, 1, 3]] {
        let world = after_prompts(&prompts.each_ref().map(String::as_str));
        let mut seen = vec![world.unsupervised(look)];
        for number in order {
            seen.push(world.unsupervised(&format!("reins undo --prompt={number}; {look}")));
        }
        let second = if order[0] == 1 { "p10 p20\nnew10 new20\n" } else { "p1 p20\nnew1 new20\n" };
        assert_eq!(seen[1], second);
        assert_eq!(world.unsupervised("git status --porcelain"), "", "{order:?}");
        for expected in seen.iter().rev().skip(1) {
            assert_eq!(&world.unsupervised(&format!("reins undo --redo; {look}")), expected);
        }
    }
}

#[test]
fn what_later_prompts_built_on_stays() {
    let cases = [
        (["echo one >f", "echo two >f"], 1, "cat f", "two\n"),
        (["mkdir d; touch d/one", "touch d/two"], 0, "ls d", "two\n"),
        (["echo one >new", "mv new moved"], 1, "cat moved", "one\n"),
        (["mv f g", "sed -i 1s/1/two/ g"], 0, "head -1 f; ls", "two\nf\nsrc\n"),
        (["chmod +x f", "echo two >>f"], 0, "stat -c %a f; tail -1 f", "644\ntwo\n"),
        (["printf 'a\\0' >b", "echo two >f"], 0, "ls", "f\nsrc\n"),
        (
            ["echo one >a; git add a; git commit -qm one", "git commit -qm two --allow-empty"],
            1,
            "git log -1 --format=%s",
            "two\n",
        ),
    ];
    for (prompts, status, look, expected) in cases {
        let world = after_prompts(&prompts);
        let result = world.reins(&["undo", "--prompt=1"]);
        assert_eq!(result.status, status, "{prompts:?}: {result:?}");
        assert_eq!(world.unsupervised(look), expected, "{prompts:?}: {result:?}");
    }
}

#[test]
fn a_prompts_diff_is_what_it_did_whatever_came_later() {
    let world =
        after_prompts(&["echo one >>f; mv src lib; echo one >gone", "echo two >f; rm -r lib gone"]);
    for _ in 0..2 {
        let diff = world.reins(&["diff", "--prompt=1"]).stdout;
        assert_eq!(diff.matches("+one").count(), 2, "{diff}");
        assert!(diff.contains("rename to lib/main.txt") && !diff.contains("two"), "{diff}");
        world.unsupervised("reins undo");
    }
}

#[test]
fn going_back_to_a_record_keeps_an_earlier_prompt_undone() {
    let world = after_prompts(&["touch a", "touch b", "touch c"]);
    let third = world.rows(&["show"]).pop().unwrap()["seq"].clone();
    world.unsupervised(&format!("reins undo --prompt=1; reins undo --to {third}"));
    assert_eq!(world.unsupervised("git status --porcelain"), "?? b\n");
}
