# rtaformer-s with the temporal design that won on simulated clips.
extends: rtaformer-s
model:
  temporal: {change_head: true, track: true, past: 1, future: 1}
