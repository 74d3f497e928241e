//! `reins dashboard`.

use std::io::{self, IsTerminal, Write};
use std::path::PathBuf;

use anyhow::{Context, Result};
use clap::Args;
use qrcode::render::unicode::Dense1x2;
use qrcode::{EcLevel, QrCode};
use reins_store::{Changes, Difference, RunDir};
use reins_ui::PublicHost;

use super::options::runs;
use super::staged::StageReview;
use crate::output::stdout;

/// Whatever the terminal's theme, a camera needs dark modules on a light ground.
const WHITE_ON_BLACK: &str = "\x1b[38;5;231;48;5;16m";
const PLAIN: &str = "\x1b[m";

#[derive(Args)]
pub struct Dashboard {
    /// The port on 127.0.0.1 [default: any free one]
    #[arg(long, value_name = "N")]
    port: Option<u16>,
    /// Also answer to this name or URL, behind your own tunnel or reverse proxy, and print a QR code
    #[arg(long, value_name = "NAME")]
    host: Vec<PublicHost>,
}

impl Dashboard {
    pub fn run(self) -> Result<()> {
        let mut dashboard =
            reins_ui::Dashboard::bind(runs()?, self.port.unwrap_or(0), doubts_about_stage)
                .context("cannot start the dashboard")?;
        let mut out = stdout();
        writeln!(out, "{}", dashboard.url())?;
        for host in self.host {
            let url = dashboard.add_host(host);
            writeln!(out, "{url}")?;
            print_qr_code(&mut out, &url)?;
        }
        out.flush()?;
        drop(out);
        match dashboard.serve()? {}
    }
}

fn print_qr_code(out: &mut impl Write, url: &str) -> Result<()> {
    let code = QrCode::with_error_correction_level(url, EcLevel::L)
        .context("the address does not fit in a QR code")?;
    // The blocks are drawn in the colour of text, which is the light one.
    let picture = code.render().dark_color(Dense1x2::Light).light_color(Dense1x2::Dark).build();
    for line in picture.lines() {
        if io::stdout().is_terminal() {
            writeln!(out, "{WHITE_ON_BLACK}{line}{PLAIN}")?;
        } else {
            writeln!(out, "{line}")?;
        }
    }
    Ok(())
}

fn doubts_about_stage(
    run: &RunDir,
    changes: &Changes,
    plan: &[Difference],
) -> io::Result<Vec<(PathBuf, String)>> {
    Ok(StageReview::new(run).map_err(io::Error::other)?.doubts(changes, plan))
}
