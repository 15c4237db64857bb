import ij.IJ;
import ij.ImagePlus;
import ij.measure.Calibration;
import ij.plugin.FolderOpener;
import ij.process.ImageProcessor;
import java.io.BufferedOutputStream;
import java.io.DataOutputStream;
import java.io.File;
import java.io.FileOutputStream;
import java.io.IOException;
import java.nio.charset.StandardCharsets;

/** Takes a folder, and TIFF files or folders of slices. For each, it writes there what ImageJ finds. */
public class ImageJProbe {
    public static void main(String[] paths) throws IOException {
        for (int index = 1; index < paths.length; index++) {
            String path = paths[index];
            ImagePlus image = new File(path).isDirectory() ? FolderOpener.open(path) : IJ.openImage(path);
            var file = new FileOutputStream(new File(paths[0], Integer.toString(index)));
            try (var out = new DataOutputStream(new BufferedOutputStream(file))) {
                write(image, out);
            }
        }
    }

    /** Along z, y and x the shape, voxel size and origin; the voxels; each one as it is shown; the unit and the info. */
    static void write(ImagePlus image, DataOutputStream out) throws IOException {
        Calibration size = image.getCalibration();
        int depth = image.getNSlices(), height = image.getHeight(), width = image.getWidth();
        double[] numbers = {
            depth, height, width, size.pixelDepth, size.pixelHeight, size.pixelWidth,
            size.getZ(0), size.getY(0), size.getX(0)
        };
        for (double number : numbers) out.writeDouble(number);
        for (int z = 1; z <= depth; z++) {
            ImageProcessor slice = image.getStack().getProcessor(z);
            for (int at = 0; at < height * width; at++) out.writeDouble(size.getCValue((double) slice.getf(at)));
        }
        for (int z = 1; z <= depth; z++) {
            image.setSliceWithoutUpdate(z);
            for (int colour : (int[]) image.getProcessor().convertToRGB().getPixels()) out.writeInt(colour);
        }
        String unit = size.getUnit().replace(IJ.micronSymbol, 'u');
        out.write((unit + "\n" + image.getInfoProperty()).getBytes(StandardCharsets.UTF_8));
    }
}
