//! A command's whole output as Markdown that fits one comment on a pull request.

use anstream::adapter::strip_str;
use ingestia::Diagnostic;
use ingestia_core::report::markup::{COMMENT_BYTES, fenced};

use super::text::{clipped, counted, inert};

/// The byte budget for results. The rest of the comment is reserved for errors and warnings.
const RESULT_BYTES: usize = COMMENT_BYTES - 10_000;
/// A longer line of plain text is cut, which also bounds the length of the fence around it.
const LINE_CHARS: usize = 500;
/// The overhead of one block: a title, two fences, and the truncation note.
const FRAME_BYTES: usize = 2 * LINE_CHARS + 300;

/// Collects a command's output, and truncates it to the size limit of a comment.
pub struct Comment {
    /// The command's own Markdown, which is shown in place of its plain text.
    markdown_excerpt: Excerpt,
    text_excerpt: Excerpt,
    diagnostics: Vec<Diagnostic>,
}

impl Comment {
    pub fn new() -> Self {
        Self {
            markdown_excerpt: Excerpt::new(RESULT_BYTES),
            text_excerpt: Excerpt::new(RESULT_BYTES),
            diagnostics: Vec::new(),
        }
    }

    /// The bytes that are left for Markdown.
    pub fn room(&self) -> usize {
        self.markdown_excerpt.room
    }

    pub fn add_markdown(&mut self, markdown: &str) {
        markdown.lines().for_each(|line| self.markdown_excerpt.add(line));
    }

    pub fn add_text(&mut self, text: &str) {
        self.text_excerpt.add_text(text);
    }

    pub fn add_diagnostic(&mut self, diagnostic: &Diagnostic) {
        self.diagnostics.push(diagnostic.clone());
    }

    /// Returns the comment: errors first, then results, then warnings.
    pub fn finish(self) -> String {
        let results = if self.markdown_excerpt.is_empty() {
            self.text_excerpt.in_fence()
        } else {
            self.markdown_excerpt.close_open_blocks()
        };
        let (errors, warnings): (Vec<_>, Vec<_>) =
            self.diagnostics.iter().partition(|diagnostic| diagnostic.is_error());
        let room = COMMENT_BYTES.saturating_sub(results.len() + 2 * FRAME_BYTES);
        let errors = diagnostics("✗", "error", &errors, room);
        let warnings = diagnostics("⚠", "warning", &warnings, room.saturating_sub(errors.len()));
        let parts: Vec<_> = [errors, results, warnings].into_iter().filter(|part| !part.is_empty()).collect();
        parts.join("\n")
    }
}

fn diagnostics(mark: &str, noun: &str, all: &[&Diagnostic], room: usize) -> String {
    if all.is_empty() {
        return String::new();
    }
    let mut excerpt = Excerpt::new(room);
    all.iter().for_each(|diagnostic| excerpt.add_text(&format!("{}\n\n", super::diagnostic(diagnostic))));
    format!("**{mark} {}**\n\n{}", counted(all.len() as u64, noun), excerpt.in_fence())
}

/// The leading lines of a text that fit a byte budget, and the number of lines left out.
struct Excerpt {
    text: String,
    room: usize,
    left_out: u64,
}

impl Excerpt {
    fn new(room: usize) -> Self {
        Self { text: String::new(), room, left_out: 0 }
    }

    fn is_empty(&self) -> bool {
        self.text.is_empty() && self.left_out == 0
    }

    fn add(&mut self, line: &str) {
        match self.room.checked_sub(line.len() + 1) {
            Some(room) => {
                self.text.extend([line, "\n"]);
                self.room = room;
            }
            None => (self.room, self.left_out) = (0, self.left_out + 1),
        }
    }

    fn add_text(&mut self, text: &str) {
        strip_str(text).to_string().lines().for_each(|line| self.add(&clipped(&inert(line), LINE_CHARS)));
    }

    fn in_fence(self) -> String {
        match self.text.trim_end() {
            "" => self.note(),
            text => fenced("text", text) + &self.note(),
        }
    }

    /// Returns the Markdown with any open code fence or `<details>` closed. Truncation can leave one open, which would
    /// swallow the text after it.
    fn close_open_blocks(self) -> String {
        let mut fence = None;
        let mut folds = 0_usize;
        for line in self.text.lines() {
            let ticks = line.bytes().take_while(|byte| *byte == b'`').count();
            match fence {
                Some(open) if ticks >= open && ticks == line.len() => fence = None,
                Some(_) => {}
                None if ticks >= 3 && !line[ticks..].contains('`') => fence = Some(ticks),
                None => {
                    folds += line.matches("<details").count();
                    folds = folds.saturating_sub(line.matches("</details>").count());
                }
            }
        }
        let fence = fence.map_or(String::new(), |ticks| "`".repeat(ticks) + "\n");
        format!("{}{fence}{}{}", self.text, "\n</details>\n".repeat(folds), self.note())
    }

    fn note(&self) -> String {
        match self.left_out {
            0 => String::new(),
            lines => {
                format!(
                    "\n_Left out to fit a comment: {}. `--format text` shows all._\n",
                    counted(lines, "more line")
                )
            }
        }
    }
}
