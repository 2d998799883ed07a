# The rows of `rtaformer ablate`. Each changes the base recipe, whose temporal design is first set to the
# published one. `against` names the row that its gain is measured from.
spatial:
  title: Spatial parsing alone
  changes: {model: {temporal: null}, train: {loss: {ssia: 0}}}
ssia:
  title: + SSIA
  against: spatial
  changes: {model: {temporal: null}}
dta:
  title: + DTA and TADI, no SSIA
  against: spatial
  changes: {train: {loss: {ssia: 0}}}
no-delta:
  title: SSIA + DTA, no delta
  against: ssia
  changes: {model: {temporal: {injection: none, saliency: 0}}}
direction:
  title: Direction only
  against: no-delta
  changes: {model: {temporal: {injection: direction}}}
raw:
  title: Raw displacement
  against: no-delta
  changes: {model: {temporal: {injection: raw}}}
published:
  title: RTAformer as published
  against: no-delta
oed:
  title: OED's single stream
  against: dta
  changes: {model: {temporal: {streams: joint, injection: none, saliency: 0}}, train: {loss: {ssia: 0}}}
smoothed:
  title: "Control: smoothed scores"
  against: ssia
  smooth: true
  changes: {model: {temporal: null}}
shuffled:
  title: "Control: shuffled deltas"
  against: published
  changes: {model: {temporal: {shuffle: true}}}
align:
  title: Align, then subtract
  against: published
  changes: {model: {temporal: {align: true}}}
change:
  title: Align + change head
  against: align
  changes: {model: {temporal: {align: true, change_head: true}}}
near:
  title: Nearest references
  against: published
  changes: {model: {temporal: {past: 1, future: 1}}}
track:
  title: Nearest + track blending
  against: near
  changes: {model: {temporal: {track: true, past: 1, future: 1}}}
plus:
  title: RTAformer-plus
  against: published
  changes: {model: {temporal: {align: true, change_head: true, track: true, past: 1, future: 1}}}
