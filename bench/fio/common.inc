; What every job file here starts with. For example:
;
;   DIRECTORY=/arckfs SIZE=256m RUNTIME=2s THREADS=4 arckfs run -- fio bench/fio/sizes.fio
;
; The jobs run one after another on one file. All write the same pattern, which `check` verifies.
directory=${DIRECTORY}
filename=data
size=${SIZE}
ioengine=psync
thread
stonewall
group_reporting
fallocate=none
invalidate=0
buffer_pattern=0x0123456789abcdef
scramble_buffers=0
norandommap
; Reading the clock around each call would cost as much as the call.
gtod_reduce=1
