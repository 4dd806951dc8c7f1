// The PDF layout of core.reporting.document.Report. report.html is its HTML counterpart.
#let report = json(bytes(sys.inputs.report))
#let accent = rgb("#14507a")
#let muted = rgb("#5a6472")
#let rule = 0.4pt + rgb("#ccd3dd")
#let note(body) = text(7pt, muted, body)
#let show-image(source) = image(bytes(source.svg), format: "svg", width: 100%)

// Lets a word that may be wider than its column break between any two characters.
// Unlike a zero-width space, an empty box leaves the text searchable.
#let wrap(string, max-length: 24) = {
  let pattern = regex("\\S{" + str(max-length) + ",}")
  let long-words = string.matches(pattern)
  for (index, part) in string.split(pattern).enumerate() {
    part
    if index < long-words.len() { long-words.at(index).text.clusters().join(box()) }
  }
}

#let shorten(string, max-length) = {
  let clusters = string.replace(regex("\\s+"), " ").clusters()
  let half = calc.quo(max-length, 2)
  if clusters.len() > max-length { clusters = clusters.slice(0, half) + ("…",) + clusters.slice(-half) }
  clusters.join()
}

#set document(title: report.title + ": " + report.subject, author: report.software)
#set text(font: report.fonts, size: 8.5pt, fill: rgb("#1b212b"))
#set par(leading: 0.55em, spacing: 9pt)
#set page(
  paper: "a4",
  margin: (x: 16mm, top: 20mm, bottom: 21mm),
  header: context if here().page() > 1 {
    note(grid(
      columns: (1fr, auto),
      column-gutter: 12pt,
      wrap(shorten(report.subject, 70)), [#report.title · Status: #report.status],
    ))
  },
  footer: context {
    line(length: 100%, stroke: rule)
    v(-4pt)
    note(grid(
      columns: (1fr, auto),
      column-gutter: 30pt,
      align: (left, right),
      report.disclaimer,
      [#report.software · #report.creation_date \ Page #counter(page).display("1 of 1", both: true)],
    ))
  },
)
#show heading: set text(11pt, accent)
#show heading: set block(above: 17pt, below: 9pt)

#let show-fields(fields) = grid(
  columns: (38mm, 1fr),
  column-gutter: 6pt,
  row-gutter: 6.5pt,
  ..fields.items.map(((label, value)) => (text(muted, wrap(label, max-length: 18)), wrap(value, max-length: 50))).flatten(),
)

#let show-key-values(values) = block(breakable: false, grid(
  columns: (1fr,) * values.items.len(),
  column-gutter: 5pt,
  inset: (x: 7pt, y: 8pt),
  fill: rgb("#f0f2f5"),
  ..values.items.map(((label, value)) => stack(spacing: 7pt, text(if values.items.len() > 5 { 10pt } else { 13pt }, accent, strong(value)), note(wrap(label)))),
))

#let show-titled-image(source) = if source.title == "" { show-image(source) } else {
  stack(spacing: 4pt, show-image(source), text(7.5pt, wrap(source.title)))
}

#let show-figure(figure) = block(breakable: false, width: 100%, {
  let gutter = 5pt
  let width = (100% - (figure.column_count - 1) * gutter) / figure.column_count
  align(center, grid(
    columns: (width,) * calc.min(figure.column_count, figure.images.len()),
    column-gutter: gutter,
    row-gutter: 8pt,
    ..figure.images.map(show-titled-image),
  ))
  if figure.color_bar != none {
    align(center, block(width: 100mm, show-titled-image(figure.color_bar)))
  }
  if figure.caption != "" { par(note(wrap(figure.caption, max-length: 50))) }
})

#let show-cell(cell) = {
  if cell.is_highlighted { text(rgb("#b3261e"), strong(cell.text)) } else { wrap(cell.text, max-length: 16) }
  if cell.note != "" { linebreak() + note(wrap(cell.note)) }
}

#let show-table(source) = table(
  columns: source.columns.map(column => column.relative_width * 1fr),
  align: source.columns.map(column => horizon + (left: left, center: center, right: right).at(column.alignment)),
  stroke: (bottom: rule, rest: none),
  inset: (x: 4pt, y: 3.4pt),
  table.header(
    ..if source.title != "" {
      (table.cell(colspan: source.columns.len(), align: left, inset: (x: 0pt, y: 6pt), stroke: none, strong(wrap(source.title))),)
    },
    ..source.columns.map(column => table.cell(fill: rgb("#f0f2f5"), note(wrap(column.title, max-length: 14)))),
  ),
  ..source.rows.flatten().map(cell => if cell.image == none { show-cell(cell) } else {
    table.cell(breakable: false, inset: (left: 0pt, y: 2pt), show-image(cell.image))
  }),
)

#block(below: 12pt, text(18pt, accent, strong(report.title)))
#block(text(11pt, wrap(report.subject, max-length: 40)))
#line(length: 100%, stroke: 1.2pt + accent)
#show-fields(report.fields)
#let (status-fill, status-color) = if report.status == "ok" { ("#e8f4ec", "#1c6b3a") } else { ("#fdf1dc", "#8a4b00") }
#block(width: 100%, inset: 7pt, radius: 2pt, fill: rgb(status-fill), {
  text(rgb(status-color), strong("Status: " + report.status))
  h(8pt)
  wrap(report.reason, max-length: 50)
})

#let block-functions = (
  paragraph: paragraph => par(wrap(paragraph.text, max-length: 50)),
  fields: show-fields,
  key_values: show-key-values,
  figure: show-figure,
  table: source => block(breakable: source.rows.len() > 2, show-table(source)),
)
#for section in report.sections {
  heading(section.title)
  for item in section.blocks { block-functions.at(item.kind)(item) }
}
