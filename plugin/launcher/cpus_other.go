//go:build !linux

package launcher

func adoptMastersCPUs() error { return nil }
