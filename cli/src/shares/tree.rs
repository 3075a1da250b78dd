//! The projects as a tree.

use super::Row;

/// One project in its place.
pub struct Branch<'a> {
    pub row: &'a Row,
    /// Its name, after the lines that lead to it.
    pub drawn: String,
    /// The sum of its own share and its siblings'.
    pub shares_of_siblings: f64,
    /// What it would have had of all that it and its siblings used, had each of them been busy.
    pub due: f64,
}

/// The rows that have `parent`. One whose parent is not among the rows is at the top.
fn children<'a>(rows: &'a [Row], parent: Option<&Row>) -> Vec<&'a Row> {
    let is_child = |row: &&Row| match parent {
        Some(parent) => row.parent.as_ref() == Some(&parent.name) && row.name != parent.name,
        None => rows.iter().all(|other| row.parent.as_ref() != Some(&other.name) || other.name == row.name),
    };
    rows.iter().filter(is_child).collect()
}

/// The average usage of all projects together.
pub fn total_usage(rows: &[Row]) -> f64 {
    children(rows, None).iter().map(|row| row.average_usage).sum()
}

/// Each project, followed by those below it.
pub fn in_tree_order(rows: &[Row]) -> Vec<Branch<'_>> {
    let mut branches = Vec::new();
    add_children(rows, None, "", &mut branches);
    branches
}

fn add_children<'a>(rows: &'a [Row], parent: Option<&Row>, indent: &str, branches: &mut Vec<Branch<'a>>) {
    let siblings = children(rows, parent);
    let sum = |part: fn(&Row) -> f64| siblings.iter().map(|row| part(row)).sum::<f64>();
    let (shares, used, kept) =
        (sum(|row| row.share), sum(|row| row.average_usage), sum(|row| row.kept_guarantee));
    for (nth, &row) in siblings.iter().enumerate() {
        let (to_itself, to_those_below) = match parent {
            None => ("", ""),
            Some(_) if nth + 1 == siblings.len() => ("└─ ", "   "),
            Some(_) => ("├─ ", "│  "),
        };
        let due = if used > kept {
            row.kept_guarantee + (used - kept) * row.share / shares
        } else {
            row.kept_guarantee * used / kept.max(f64::MIN_POSITIVE)
        };
        branches.push(Branch {
            row,
            drawn: format!("{indent}{to_itself}{}", row.name),
            shares_of_siblings: shares,
            due,
        });
        add_children(rows, Some(row), &format!("{indent}{to_those_below}"), branches);
    }
}
