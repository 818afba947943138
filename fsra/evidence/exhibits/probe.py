from fsra.evidence.preference import Probe, probe

__all__ = ["Probe", "probe"]
