//! Prints a crate's public items, one a line: `api-listing CRATE.json`.

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let json = std::env::args_os().nth(1).ok_or("usage: api-listing CRATE.json")?;
    let api = public_api::Builder::from_rustdoc_json(json).omit_blanket_impls(true).build()?;
    // Of the automatic traits, only those that threads depend on are a promise; and a trait's
    // methods go without saying where it is one of the standard library's.
    let unpromised =
        ["::Freeze ", "::Unpin ", "::UnsafeUnpin ", "UnwindSafe ", "StructuralPartialEq "];
    let implied = ["::fmt(", "::clone(", "::hash<", "::eq(", "::drop("];
    for item in api.items().map(ToString::to_string) {
        if !unpromised.iter().chain(&implied).any(|part| item.contains(part)) {
            println!("{item}");
        }
    }
    Ok(())
}
