-- The numbers that the bridge and the server agree on. The Go package plugin/bridge describes the protocol,
-- and plugin/facts has the same sizes.
return {
  VERSION = 2,

  MAX_SHARED = 64 * 1024, -- bytes of an entry of kong.ctx.shared, as JSON
  MAX_REPLY_HEAD = 8 * 1024,
  MAX_REPLY_TAIL = 32 * 1024,
  MAX_GZIP_REPLY = 8 * 1048576, -- a compressed reply can be read only from its start, so this is its head
}
