/* The one function of bcryptprimitives.dll that Rust's library needs, and so pydantic. Wine 8 lacks that file. */
#include <windows.h>
#include <ntsecapi.h>

__declspec(dllexport) BOOL WINAPI ProcessPrng(PBYTE data, SIZE_T size) { return RtlGenRandom(data, (ULONG)size); }
