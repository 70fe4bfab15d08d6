-- wrk's script: proxy requests for numbered files, in turn, and one line of JSON at the end.
--   URL_PREFIX FILE_COUNT CONNECTION SERIES BODY_FOLDER
-- With a SERIES other than "-", request N has the query "SERIES-N", so that no URL comes twice.
-- With a BODY_FOLDER other than "-", each body must be one of its files, which slows wrk down.

local threads = {}
wrong = 0

function setup(thread)
   table.insert(threads, thread)
end

local function check_bodies(folder, count)
   local known = {}
   for number = 0, count - 1 do
      local file = assert(io.open(folder .. "/" .. number, "rb"))
      known[file:read("*a")] = true
      file:close()
   end
   response = function(status, _, body)
      if status ~= 200 or not known[body] then wrong = wrong + 1 end
   end
end

function init(args)
   local prefix, count, connection, series, folder = unpack(args)
   local tail = " HTTP/1.1\r\nHost: " .. prefix:match("//([^/]+)") .. "\r\nConnection: " ..
      connection .. "\r\n\r\n"
   local prepared, sent = {}, 0
   for number = 0, count - 1 do
      prepared[number] = "GET " .. prefix .. number .. (series == "-" and tail or "?" .. series)
   end
   request = function()
      sent = sent + 1
      if series == "-" then return prepared[sent % count] end
      return prepared[sent % count] .. "-" .. sent .. tail
   end
   if folder ~= "-" then check_bodies(folder, count) end
end

function done(summary, latency)
   local errors = threads[1]:get("wrong")
   for _, number in pairs(summary.errors) do errors = errors + number end
   io.write(string.format(
      '{"requests": %d, "received": %d, "seconds": %f, "p99": %f, "errors": %d}\n',
      summary.requests, summary.bytes, summary.duration / 1e6, latency:percentile(99) / 1e6, errors))
end
