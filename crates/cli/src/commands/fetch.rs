//! `dawdle fetch` and `dawdle schema`.

use dawdle_text::{printable, quoted};

use super::export;
use crate::{
    args::{
        common::DEFAULT_FILE,
        fetch::{Fetch, Schema},
    },
    output::{destination::write_error, progress, terminal},
};

pub fn run(arguments: &Fetch) -> anyhow::Result<()> {
    let (selection, path) = (arguments.selection()?, &arguments.output);
    let (server, output) = (arguments.server.required()?, export::create(path, &[])?.refuse_terminal()?);
    let fetched = progress::showing(|| "waiting for ClickHouse".into(), || server.fetch(&selection))?;
    output.fill(|out| fetched.write(out)).map_err(|error| write_error(path, error))?;
    output.commit()?;
    fetched.gaps().iter().for_each(terminal::warn);
    let name = quoted(&path.to_string_lossy());
    let next = if path == DEFAULT_FILE { String::new() } else { format!(" {name}") };
    let wrote = format!("wrote {name} ({}); next: dawdle report{next}", fetched.target());
    terminal::say(printable(&wrote));
    Ok(())
}

pub fn schema(arguments: &Schema) -> anyhow::Result<()> {
    let (database, cluster) = (&arguments.server.clickhouse_database, arguments.cluster.as_ref());
    if !arguments.apply {
        return Ok(terminal::print_lines([dawdle_backends::schema(database, cluster).join(";\n\n") + ";"])?);
    }
    arguments.server.required()?.create_tables(cluster)?;
    let others = if cluster.is_some() { ". Do the same on each other server of the cluster" } else { "" };
    terminal::say(format_args!("the database {database} has dawdle's tables{others}"));
    Ok(())
}
