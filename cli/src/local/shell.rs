//! Commands for people to paste.

use std::env;
use std::fmt::{self, Display, Write};
use std::path::{self, Path};

use anyhow::Context;

use crate::terminal::COMMAND;

/// Prose, and indented under it the commands that it describes.
pub(crate) struct Script {
    /// What runs this program from any folder.
    program: String,
    folder: String,
    text: String,
}

impl Script {
    /// A script whose first command enters `folder`.
    pub(crate) fn in_folder(folder: &Path) -> anyhow::Result<Self> {
        let is_on_path = |name: &Path| name.components().count() == 1;
        let program = match env::args_os().next() {
            Some(name) if is_on_path(name.as_ref()) => name.into(),
            _ => env::current_exe()?,
        };
        Ok(Self {
            program: quoted(&program)?,
            folder: quoted(&path::absolute(folder)?)?,
            text: String::new(),
        })
    }

    /// Adds commands, a line each, in which `{procura}` stands for this program.
    pub(crate) fn step(&mut self, prose: &str, commands: &str) {
        let enter = self.text.is_empty().then(|| format!("cd {}", self.folder));
        let commands = commands.replace("{procura}", &self.program);
        self.text += &format!("\n{prose}\n\n");
        for line in enter.as_deref().into_iter().chain(commands.lines()) {
            let _ = writeln!(self.text, "    {COMMAND}{line}{COMMAND:#}");
        }
    }

    /// Adds the main job: get a token from `mint`, and verify it.
    pub(crate) fn verify_step(&mut self, mint: &str) {
        self.step(
            "Get the headers with which support calls billing for alice, and check them as billing:",
            &format!(
                "headers=$({{procura}} dev-token headers alice --mint {mint})\n\
                 echo \"$headers\" | {{procura}} verify --manifests manifests \\\n  \
                 --agent demo/billing --mint {mint}"
            ),
        );
    }
}

impl Display for Script {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&self.text)
    }
}

fn quoted(path: &Path) -> anyhow::Result<String> {
    let text = path
        .to_str()
        .filter(|text| !text.contains(char::is_control))
        .with_context(|| format!("{path:?} has characters that cannot be pasted into a shell"))?;
    Ok(shlex::try_quote(text)?.into_owned())
}
