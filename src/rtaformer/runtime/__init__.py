"""Running a trained model. Everything here is NumPy; only `loading` may reach for PyTorch."""
