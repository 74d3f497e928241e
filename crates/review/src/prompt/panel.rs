//! Lays a question out as lines.

use reins_audit::text::shown;
use unicode_width::UnicodeWidthChar;

use crate::Question;

const BAR: &str = "\x1b[1;30;43m";
const EDGE: &str = "\x1b[33m▌\x1b[m ";
const BOLD: &str = "\x1b[1m";
const DIM: &str = "\x1b[2m";
const RED: &str = "\x1b[31m";
const GREEN: &str = "\x1b[32m";
const KEY: &str = "\x1b[1;36m";
const PLAIN: &str = "\x1b[m";
const KEYS: [(&str, &str); 6] = [
    ("y", "once"),
    ("r", "this run"),
    ("a", "always"),
    ("n", "deny"),
    ("k", "end the run"),
    ("w", "widen"),
];

pub struct View<'a> {
    pub question: &'a Question,
    /// How many more questions a widened answer would settle, and how many groups wait besides.
    pub alike: usize,
    pub others: usize,
    pub is_ready: bool,
    pub is_widened: bool,
    pub trouble: Option<&'a str>,
}

/// Escapes text and breaks it into at most `most` lines. The end of a long path says the most, so
/// what does not fit is cut from the middle.
fn wrapped(text: &str, width: usize, most: usize) -> Vec<String> {
    let (mut lines, mut used) = (vec![String::new()], 0);
    for character in shown(text).chars() {
        let wide = character.width().unwrap_or(1);
        if used + wide >= width {
            lines.push(String::new());
            used = 0;
        }
        used += wide;
        lines.last_mut().into_iter().for_each(|line| line.push(character));
    }
    if lines.len() > most {
        let kept = most.div_ceil(2);
        lines.drain(kept..kept + lines.len() - most);
        lines[kept - 1].push('…');
    }
    lines
}

impl View<'_> {
    pub fn lines(&self, (rows, columns): (u16, u16)) -> Vec<String> {
        let (question, width) = (self.question, usize::from(columns).saturating_sub(3).max(8));
        let styled = |style: &str, text: &str, most| -> Vec<_> {
            wrapped(text, width, most).iter().map(|line| format!("{EDGE}{style}{line}")).collect()
        };
        let mut body = styled(BOLD, &question.title(), 4);
        body.extend(question.reasons.iter().take(3).flat_map(|reason| styled("", &reason.text, 2)));
        for (depth, command) in
            question.chain.iter().enumerate().skip(question.chain.len().saturating_sub(4))
        {
            body.extend(styled(
                DIM,
                &format!("{} {command}", if depth == 0 { "$" } else { "↳" }),
                1,
            ));
        }
        let mut foot = Vec::new();
        let rules: Vec<_> =
            question.rules(self.is_widened).iter().map(ToString::to_string).collect();
        if self.is_widened || self.alike > 0 {
            let alike = if self.alike > 0 {
                format!("{} more like it; ", self.alike)
            } else {
                String::new()
            };
            foot.extend(styled(KEY, &format!("{alike}the answer covers {}", rules.join(", ")), 2));
        }
        foot.extend(self.trouble.into_iter().flat_map(|trouble| styled(RED, trouble, 2)));
        foot.extend(self.keys(width));

        let room = usize::from(rows).saturating_sub(1 + foot.len());
        let changed = question
            .diff
            .iter()
            .flat_map(|diff| diff.lines())
            .filter(|line| line.starts_with(['+', '-']));
        for line in changed.take(room.saturating_sub(body.len()).min(12)) {
            body.extend(styled(
                if line.starts_with('+') { GREEN } else { RED },
                &line.replace('\t', "    "),
                1,
            ));
        }
        body.truncate(room.max(1));
        [vec![self.bar(width + 2)], body, foot].concat()
    }

    fn bar(&self, width: usize) -> String {
        let left = self.question.seconds_left();
        let others = if self.others > 0 {
            format!("{} more waiting · ", self.others)
        } else {
            String::new()
        };
        let status = format!("{others}{}:{:02} left ", left / 60, left % 60);
        let bar = format!(
            "{:<1$}{status}",
            " reins: allow this?",
            width.saturating_sub(status.chars().count())
        );
        BAR.to_owned() + &bar.chars().take(width).collect::<String>()
    }

    fn keys(&self, width: usize) -> Vec<String> {
        let offered = &KEYS[..KEYS.len() - usize::from(!self.question.can_widen())];
        let (key, label) = if self.is_ready { (KEY, PLAIN) } else { (DIM, DIM) };
        let row = |keys: &[(&str, &str)]| {
            keys.iter()
                .map(|(name, meaning)| format!("{key}{name}{label} {meaning}{PLAIN}  "))
                .collect::<String>()
        };
        offered
            .chunks(if width >= 66 { 6 } else { (width / 15).max(1) })
            .map(|keys| EDGE.to_owned() + &row(keys))
            .collect()
    }
}
