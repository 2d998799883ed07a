# The rows of `rtaformer ablate`. Each changes the base recipe, whose temporal design is first set to the published
# one; its references stay. `against` names the rows that its gain is measured from.
spatial:
  title: Spatial parsing alone
  changes: {model: {temporal: null}, train: {loss: {ssia: 0}}}
single:
  title: OED's stream on one frame
  against: [spatial]
  changes: {model: {temporal: {streams: joint, injection: none, saliency: 0, past: 0, future: 0}}, train: {loss: {ssia: 0}}}
oed:
  title: OED's single stream
  against: [single]
  changes: {model: {temporal: {streams: joint, injection: none, saliency: 0}}, train: {loss: {ssia: 0}}}
ssia:
  title: + SSIA
  against: [spatial]
  changes: {model: {temporal: null}}
dta:
  title: + DTA and TADI, no SSIA
  against: [oed]
  changes: {train: {loss: {ssia: 0}}}
no-delta:
  title: SSIA + DTA, no delta
  against: [ssia]
  changes: {model: {temporal: {injection: none}}}
direction:
  title: Direction only
  against: [no-delta]
  changes: {model: {temporal: {injection: direction}}}
raw:
  title: Raw displacement
  against: [no-delta]
  changes: {model: {temporal: {injection: raw}}}
published:
  title: RTAformer as published
  against: [no-delta, oed]
no-saliency:
  title: Without saliency
  against: [published]
  changes: {model: {temporal: {saliency: 0}}}
smoothed:
  title: "Control: smoothed scores"
  against: [ssia]
  smooth: true
  changes: {model: {temporal: null}}
shuffled:
  title: "Control: shuffled deltas"
  against: [published]
  changes: {model: {temporal: {shuffle: true}}}
align:
  title: + Alignment
  against: [published]
  changes: {model: {temporal: {align: true}}}
change:
  title: + Change head
  against: [published]
  changes: {model: {temporal: {change_head: true}}}
track:
  title: + Track blending
  against: [published]
  changes: {model: {temporal: {track: true}}}
plus:
  title: RTAformer-plus
  against: [published, oed]
  changes: {model: {temporal: {change_head: true, track: true}}}
plus-no-ssia:
  title: RTAformer-plus, no SSIA
  against: [dta]
  changes: {model: {temporal: {change_head: true, track: true}}, train: {loss: {ssia: 0}}}
oed-both:
  title: "Both ways: OED's stream"
  against: [oed]
  changes: {model: {temporal: {streams: joint, injection: none, saliency: 0, past: 1, future: 1}}, train: {loss: {ssia: 0}}}
published-both:
  title: "Both ways: as published"
  against: [oed-both]
  changes: {model: {temporal: {past: 1, future: 1}}}
plus-both:
  title: "Both ways: RTAformer-plus"
  against: [published-both]
  changes: {model: {temporal: {change_head: true, track: true, past: 1, future: 1}}}
