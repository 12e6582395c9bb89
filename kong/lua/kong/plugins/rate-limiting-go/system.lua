-- Asks Linux whether a socket has a listener. nginx has no call for that, and logs every connection that
-- fails, which during an outage would be twenty lines a second from each worker.

local ffi = require "ffi"

ffi.cdef [[
int rate_limiting_go_socket(int, int, int) asm("socket");
int rate_limiting_go_connect(int, const char *, unsigned) asm("connect");
int rate_limiting_go_close(int) asm("close");
const char *rate_limiting_go_strerror(int) asm("strerror");
]]
local AF_UNIX, SOCK_STREAM, SOCK_NONBLOCK = 1, 1, 0x800

local system = {}

-- Reports whether anything listens on path, and why not.
function system.listens(path)
  local address = ffi.string(ffi.new("uint16_t[1]", AF_UNIX), 2) .. path -- a struct sockaddr_un
  local fd = ffi.C.rate_limiting_go_socket(AF_UNIX, SOCK_STREAM + SOCK_NONBLOCK, 0)
  local connected = ffi.C.rate_limiting_go_connect(fd, address, #address) == 0
  local errno = ffi.errno()
  ffi.C.rate_limiting_go_close(fd)
  return connected, ffi.string(ffi.C.rate_limiting_go_strerror(errno))
end

return system
