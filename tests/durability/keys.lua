-- wrk's script: proxy requests for COUNT URLs in ten groups, in an order that jumps about.
--   URL COUNT

local url, count, tail
local number = 0

function init(args)
   url, count = args[1], tonumber(args[2])
   tail = " HTTP/1.1\r\nHost: " .. url:match("//([^/]+)") .. "\r\n\r\n"
end

function request()
   number = (number + 618031) % count -- a prime, so every URL has its turn
   return "GET " .. url .. "?" .. number % 10 .. "/" .. number .. tail
end
