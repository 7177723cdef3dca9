//! Reports command lines that do not parse.

use std::ffi::OsString;

use clap::ValueEnum;
use clap::error::ErrorKind;

use crate::console::Console;
use crate::console::Format;
use crate::exit::{Exit, Failure};

/// Prints the help, the version or the usage error. The error is in the format that the arguments ask for.
pub fn report(error: &clap::Error, args: &[OsString]) -> Exit {
    if !error.use_stderr() {
        let mut console = Console::new(Format::Text, false);
        console.print(&error.render().ansi().to_string());
        return console.finish();
    }
    if error.kind() == ErrorKind::DisplayHelpOnMissingArgumentOrSubcommand {
        // A failed write to standard error cannot be reported anywhere.
        let _ = error.print();
        return Exit::Usage;
    }
    let mut console = Console::new(requested_format(args), false);
    console.fail(usage_failure(error));
    console.finish()
}

fn requested_format(args: &[OsString]) -> Format {
    let flags: Vec<_> = args.iter().take_while(|word| *word != "--").collect();
    let joined = flags.iter().filter_map(|word| word.to_str()?.strip_prefix("--format="));
    let apart = flags.windows(2).filter(|pair| pair[0] == "--format").filter_map(|pair| pair[1].to_str());
    joined.chain(apart).find_map(|name| Format::from_str(name, false).ok()).unwrap_or_default()
}

/// Converts a clap error to a `Failure`. Clap renders one paragraph for the error, then one each for its tips and the
/// usage.
fn usage_failure(error: &clap::Error) -> Failure {
    let text = error.render().to_string();
    let mut paragraphs = text.split("\n\n").map(|part| part.split_whitespace().collect::<Vec<_>>().join(" "));
    let message = paragraphs.next().unwrap_or_default();
    let help = paragraphs.find_map(|part| {
        let tip = part.strip_prefix("tip: ").map(|tips| tips.replace(" tip: ", "; "));
        tip.or_else(|| part.strip_prefix("Usage: ").map(|usage| format!("usage: {usage}")))
    });
    Failure::usage(message.trim_start_matches("error: "))
        .with_help(help.as_deref().unwrap_or("add --help to see what the command takes"))
}
