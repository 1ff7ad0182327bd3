package shm

// EncodeControl returns the whole of a control file. ModeObserve is the kill switch, and ModeUnset
// leaves each process in its configured mode.
func EncodeControl(ceiling Mode) []byte {
	return bytesOf(&Control{Magic: ControlMagic, Version: Version, ModeCeiling: ceiling})
}
