-- The Go package plugin/bridge describes the protocol, and has the same number.
return { VERSION = 1 }
