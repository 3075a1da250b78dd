//! The report's plots, as SVG.

use std::ops::Range;

use anyhow::Result;
use plotters::prelude::*;

const SIZE: (u32, u32) = (960, 320);
/// Values that differ by more than this factor get a logarithmic axis.
const WIDEST_LINEAR_RANGE: f64 = 16.0;
/// The most room that a character of a point's name takes, in pixels.
const NAME_CHARACTER: (i32, i32) = (8, 13);
const FONT: (&str, u32) = ("sans-serif", 15);
/// Paul Tol's muted colours, which colour-blind readers can tell apart, and black.
const COLOURS: [u32; 10] =
    [0x332288, 0xCC6677, 0x117733, 0x88CCEE, 0x999933, 0xAA4499, 0x44AA99, 0x882255, 0xDDCC77, 0x000000];

/// The colour of the nth policy.
pub fn colour(nth: usize) -> RGBColor {
    let [_, red, green, blue] = COLOURS[nth % COLOURS.len()].to_be_bytes();
    RGBColor(red, green, blue)
}

/// How values are laid out along an axis.
#[derive(Clone, Copy)]
pub enum Scale {
    /// From zero.
    Linear,
    /// Linear, and only from just below the least value.
    CloseUp,
    /// Each step is so many times the last. Values under 1 count as 1.
    Powers(f64),
    /// As powers of ten, but with 0 a step below 1.
    Counts,
}

impl Scale {
    /// The one that spreads `values` out best.
    pub fn fitting(values: impl Iterator<Item = f64> + Clone) -> Self {
        let least_above_zero = values.clone().filter(|&value| value > 0.0).fold(f64::MAX, f64::min);
        if values.clone().all(|value| value / WIDEST_LINEAR_RANGE <= least_above_zero.max(1.0)) {
            Self::CloseUp
        } else if values.clone().all(|value| value >= 1.0) {
            Self::Powers(2.0)
        } else {
            Self::Counts
        }
    }

    fn place(self, value: f64) -> f64 {
        match self {
            Self::Linear | Self::CloseUp => value,
            Self::Powers(base) => value.max(1.0).log(base),
            Self::Counts if value < 1.0 => value,
            Self::Counts => 1.0 + value.log10(),
        }
    }

    fn label(self, place: f64) -> String {
        match self {
            Self::Linear | Self::CloseUp => format!("{}", (place * 100.0).round() / 100.0),
            Self::Powers(base) if (place - place.round()).abs() < 1e-6 => {
                format!("{}", base.powf(place.round()))
            }
            Self::Powers(_) => String::new(),
            Self::Counts if place == 0.0 => "0".into(),
            Self::Counts => Self::Powers(10.0).label(place - 1.0),
        }
    }

    /// The span of an axis that shows these places. A scale of powers has no zero to start from.
    fn span(self, places: impl Iterator<Item = f64> + Clone) -> Range<f64> {
        let (least, most) = (places.clone().reduce(f64::min).unwrap_or(0.0), places.fold(1.0, f64::max));
        match self {
            Self::Powers(_) => least.floor().min(most.ceil() - 1.0)..most.ceil() + 0.02,
            Self::CloseUp => {
                let margin = (most - least).max(most / 10.0) / 8.0;
                (least - margin).max(0.0)..most + margin
            }
            _ => 0.0..most * 1.03,
        }
    }
}

pub struct Axis<'a>(pub &'a str, pub Scale);

impl Axis<'_> {
    fn title(&self) -> String {
        if matches!(self.1, Scale::Linear | Scale::CloseUp) {
            self.0.into()
        } else {
            format!("{} (log scale)", self.0)
        }
    }
}

/// How the points of a series are marked.
#[derive(Clone, Copy)]
pub enum Marks<'a> {
    None,
    Dots,
    /// Each series is one dot, with its name beside it.
    Named(&'a [&'a str]),
}

/// One line for each policy.
pub fn lines(x_axis: Axis, y_axis: Axis, series: &[Vec<(f64, f64)>], marks: Marks) -> Result<String> {
    let (x, y, dots) = (x_axis.1, y_axis.1, !matches!(marks, Marks::None));
    let place =
        |points: &Vec<(f64, f64)>| points.iter().map(|point| (x.place(point.0), y.place(point.1))).collect();
    let series: Vec<Vec<_>> = series.iter().map(place).collect();
    let points = series.iter().flatten();
    let mut svg = String::new();
    let area = SVGBackend::with_string(&mut svg, SIZE).into_drawing_area();
    let mut chart =
        ChartBuilder::on(&area).margin(12).x_label_area_size(42).y_label_area_size(70).build_cartesian_2d(
            x.span(points.clone().map(|point| point.0)),
            y.span(points.map(|point| point.1)),
        )?;
    chart
        .configure_mesh()
        .max_light_lines(0)
        .bold_line_style(BLACK.mix(0.08))
        .label_style(FONT)
        .axis_desc_style(FONT)
        .x_labels(16)
        .x_desc(x_axis.title())
        .y_desc(y_axis.title())
        .x_label_formatter(&|&place| x.label(place))
        .y_label_formatter(&|&place| y.label(place))
        .draw()?;
    // The best is the first, and is drawn on top.
    for (nth, points) in series.iter().cloned().enumerate().rev() {
        let style = colour(nth).filled().stroke_width(if dots || nth == 0 { 2 } else { 1 });
        chart.draw_series(LineSeries::new(points, style).point_size(if dots { 4 } else { 0 }))?;
    }
    if let Marks::Named(names) = marks {
        let dots: Vec<_> = series.iter().map(|points| chart.backend_coord(&points[0])).collect();
        for (nth, (corner, hinge)) in name_places(&dots, names).into_iter().enumerate() {
            area.draw(&PathElement::new([dots[nth], hinge], colour(nth).mix(0.6)))?;
            area.draw(&Text::new(names[nth], corner, ("sans-serif", 14)))?;
        }
    }
    drop(chart);
    drop(area);
    Ok(svg)
}

/// For each name, its top left corner and the end of the line from its dot, in pixels. Policies often have nearly the
/// same figures, so a name moves up or down until it covers no other name and no dot.
fn name_places(dots: &[(i32, i32)], names: &[&str]) -> Vec<((i32, i32), (i32, i32))> {
    const GAP: i32 = 12;
    let (height, lowest) = (NAME_CHARACTER.1, SIZE.1 as i32 - 70);
    let mut taken: Vec<_> = dots.iter().map(|&(x, y)| (x - 5..x + 5, y - 5..y + 5)).collect();
    let mut places = Vec::new();
    for (&(x, y), name) in dots.iter().zip(names) {
        let width = NAME_CHARACTER.0 * name.chars().count() as i32;
        let fits_right = x + GAP + width < SIZE.0 as i32;
        let (left, hinge_x) = if fits_right { (x + GAP, x + GAP - 2) } else { (x - GAP - width, x - GAP) };
        let overlaps = |one: &Range<i32>, other: Range<i32>| one.start < other.end && other.start < one.end;
        let is_free = |&top: &i32| {
            let covers =
                |(xs, ys): &(_, _)| overlaps(xs, left..left + width) && overlaps(ys, top..top + height);
            (0..=lowest).contains(&top) && !taken.iter().any(covers)
        };
        let mut nearest_first =
            (0..lowest).flat_map(|distance| [-distance, distance]).map(|step| y - height / 2 + step);
        let top = nearest_first.find(is_free).unwrap_or(y);
        taken.push((left..left + width, top..top + height));
        places.push(((left, top), (hinge_x, top + height / 2)));
    }
    places
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_two_values_share_a_place_on_the_scale_that_fits_them() {
        for values in [[0.18, 0.5, 1.2], [0.0, 0.5, 900.0], [11.0, 74.0, 5000.0]] {
            let scale = Scale::fitting(values.into_iter());
            assert!(
                values.map(|value| scale.place(value)).is_sorted_by(|one, next| one < next),
                "{values:?}"
            );
        }
    }

    #[test]
    fn the_names_of_equal_policies_do_not_cover_each_other() {
        let places = name_places(&[(900, 250); 10], &["EASY_BACKFILL"; 10]);
        let mut tops: Vec<_> = places.iter().map(|((_, top), _)| *top).collect();
        tops.sort_unstable();
        assert!(tops.windows(2).all(|pair| pair[1] - pair[0] >= NAME_CHARACTER.1), "{tops:?}");
        assert!(places.iter().all(|((left, _), _)| *left < 800));
    }
}
